# Between tensors on the wire and the arrays of a device.

const DTYPES = Dict{Any,String}(
    Float64 => "float64", Float32 => "float32", Float16 => "float16", Int64 => "int64", Int32 => "int32", Bool => "bool",
)

"Where arrays live. `owner` is the package that has their type, and is nothing for the CPU."
struct Device
    name::String
    owner::Union{Module,Nothing}
    array::Any
end

element_type(dtype::String) = findfirst(==(dtype), DTYPES)

"A new array. One of no axes is a number, since broadcasting makes it one anyway."
function place(device::Device, values::Array, T::Type)
    x = T === eltype(values) ? copy(values) : T.(values)
    return ndims(values) == 0 ? x[] : convert(device.array, x)
end

place(device::Device, tensor::Tensor) = place(device, tensor.values, element_type(tensor.dtype))

"Under the name of its real element type, which may be one that no tensor should have, such as Real."
function fetch_tensor(device::Device, x)
    x isa Union{Number,AbstractArray} || error("got a $(typeof(x)), not an array")
    values = x isa Number ? fill(x) : on_host(device, x)
    T = eltype(values)
    dtype = get(DTYPES, T, string(T))
    T in Base.values(STORAGE) && return Tensor(values, dtype)
    return Tensor(convert(Array{dtype == "bfloat16" ? Float32 : Float64}, values), dtype)
end

"A lazy wrapper of a device's array can be read only one element at a time."
on_host(device::Device, x) = device.owner === nothing ? Array(x) : device.owner.allowscalar(() -> Array(x))

is_misplaced(device::Device, x) = device.owner !== nothing && x isa Array && ndims(x) > 0

"The arrays in a nest of tuples, such as an LSTM's (y, (h, c))."
leaves(y) = y isa Tuple ? Any[leaf for part in y for leaf in leaves(part)] : Any[y]

"A nest like `y`, with `f` of each array."
like(f, y) = y isa Tuple ? Tuple(Any[like(f, part) for part in y]) : f(y)
