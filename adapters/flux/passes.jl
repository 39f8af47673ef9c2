# From a call to its observation.
#
# A call's options hold the program that translation.py wrote for it:
#   source     a function of the tensors named in `arguments`. It gives (f, primals, layer), and f(primals...) is the call.
#   gradients  for each differentiated tensor: its primal's number, then the fields of that which lead to it
#   state      the fields of the layer that are outputs too
#   names      those of the packages that the source uses, which it does without their modules
#   seed       for a random layer
#   cast       whether a cotangent takes its output's element type

const PROBE = "Base.return_types"
const PROGRAMS = Dict{String,Any}()

"Kept apart from this module, whose code is neither inferred nor optimized."
const Programs = Core.eval(Main, :(module Programs
    gradient(f::F, dy, primals::Vararg{Any,N}) where {F,N} = Main.Zygote.pullback(f, primals...)[2](dy)
end))

function answer(device::Device, call)
    program = call["options"]
    absent = findfirst(!import_name, program["names"])
    if absent !== nothing
        return record("Observation", status = "unsupported", message = "this release has no $(program["names"][absent])")
    end
    make = get!(() -> Core.eval(Main, Meta.parse(program["source"])), PROGRAMS, program["source"])
    return Base.invokelatest(observe, device, call, make)
end

"Into Main. False if this release has no such name."
function import_name(name::String)
    scope, parts = Main, Symbol.(split(name, '.'))
    first(parts) == :Statistics && !isdefined(Main, :Statistics) && Core.eval(Main, :(import Statistics))
    for part in parts
        # Since Julia 1.12, a name that has just been defined is seen only in the latest world.
        Base.invokelatest(isdefined, scope, part) || return false
        scope = Base.invokelatest(getfield, scope, part)
    end
    isdefined(Main, last(parts)) || Core.eval(Main, :(const $(last(parts)) = $scope))
    return true
end

"What a call has shown so far. After a failure, the results of the earlier stages are still there."
Base.@kwdef mutable struct Seen
    stage::String = "forward"
    outputs::Vector{Any} = []
    gradients::Fields = []
    changed::Vector{Any} = []
    inferences::Vector{Any} = []
    misplaced::Vector{Any} = []
end

function observe(device::Device, call, make)
    seen, status, message = Seen(), "ok", ""
    try
        run!(seen, device, call, make)
    catch error
        status, message = "raised", describe(error)
    end
    stage = status == "ok" ? "forward" : seen.stage
    results = (; seen.outputs, seen.gradients, seen.inferences, seen.misplaced, changed = unique(seen.changed))
    return record("Observation"; status, stage, message, results...)
end

function run!(seen::Seen, device::Device, call, make)
    program = call["options"]
    inputs, f, primals, layer = prepare(device, call, make)
    y = f(primals...)
    keep_outputs!(seen, device, y, layer, program)
    keep_changes!(seen, device, call, inputs)
    inferred = call["infer"] && infer!(seen, "forward", f, primals)
    isempty(call["differentiate"]) && return

    seen.stage = "gradient"
    inputs, f, primals, layer = prepare(device, call, make)
    again, back = Main.Zygote.pullback(f, primals...)
    # A random layer's gradient belongs to the draw of the same pass. And differentiating must not change a type.
    if program["seed"] !== nothing || eltype.(leaves(again)) != eltype.(leaves(y))
        keep_outputs!(seen, device, again, layer, program)
    end
    given = copy(call["cotangents"])
    all(dy === nothing || length(dy.values) == length(y) for (dy, y) in zip(given, leaves(again))) || return
    dy = like(y -> cotangent(device, isempty(given) ? nothing : popfirst!(given), y, program["cast"]), again)
    before = deepcopy(dy)
    found = back(dy)  # unlike Zygote.gradient, this does not project a gradient back to its primal's type
    for name in call["differentiate"]
        dx = foldl(part, program["gradients"][name], init = found)
        push!(seen.gradients, name => dx === nothing ? nothing : fetch_tensor(device, dx))
        is_misplaced(device, dx) && push!(seen.misplaced, record("Misplaced", item = name, got = "cpu", want = device.name))
    end
    keep_changes!(seen, device, call, inputs)
    all(a === nothing || same(device, a, b) for (a, b) in zip(leaves(before), leaves(dy))) || push!(seen.changed, "cotangent")
    inferred && infer!(seen, "gradient", Programs.gradient, (f, dy, primals...))
end

"Each pass gets arrays and a layer of its own, since it may write to them."
function prepare(device::Device, call, make)
    program = call["options"]
    inputs = Any[place(device, call["tensors"][name]) for name in program["arguments"]]
    if program["seed"] !== nothing
        Random.seed!(program["seed"])
        device.name == "cuda" && Main.CUDA.seed!(program["seed"])
    end
    return (inputs, make(inputs...)...)
end

function keep_outputs!(seen::Seen, device::Device, y, layer, program)
    outputs = append!(leaves(y), Any[getfield(layer, Symbol(name)) for name in program["state"]])
    seen.outputs = Any[fetch_tensor(device, output) for output in outputs]
    astray = findall(output -> is_misplaced(device, output), outputs)
    seen.misplaced = Any[record("Misplaced", item = index - 1, got = "cpu", want = device.name) for index in astray]
end

function keep_changes!(seen::Seen, device::Device, call, inputs)
    for (name, x) in zip(call["options"]["arguments"], inputs)
        isequal(fetch_tensor(device, x).values, call["tensors"][name].values) || push!(seen.changed, name)
    end
end

same(device::Device, a, b) = isequal(fetch_tensor(device, a).values, fetch_tensor(device, b).values)

function cotangent(device::Device, dy, y, cast::Bool)
    dy === nothing && return nothing
    values = reshape(dy.values, size(y))
    return place(device, values, cast && eltype(y) <: AbstractFloat ? eltype(y) : element_type(dy.dtype))
end

"One step into a gradient. That of a mutable layer may be in a Ref."
function part(gradient, key)
    gradient = gradient isa Ref ? gradient[] : gradient
    return gradient === nothing ? nothing : getfield(gradient, key isa String ? Symbol(key) : key)
end

"Whether the return type of `f(arguments...)` is inferred as a concrete one."
function infer!(seen::Seen, stage::String, f, arguments)
    types = Base.return_types(f, Tuple{Any[Core.Typeof(argument) for argument in arguments]...})
    concrete = all(isconcretetype, types)
    what = stage == "forward" ? "result" : "gradient"
    message = concrete ? "" : "the $what is inferred as $(Union{types...}), which is not concrete"
    seen.inferences = Any[record("Inference"; probe = PROBE, status = concrete ? "ok" : "raised", stage, message)]
    return concrete
end

"`ExceptionType: first useful text`. What follows in a MethodError is a list of other methods."
function describe(error)
    while error isa Union{CompositeException,TaskFailedException}
        error = error isa CompositeException ? first(error.exceptions) : error.task.exception
    end
    text = first(split(sprint(showerror, error), r"Closest candidates|Stacktrace:|The (function|type) `.*` exists"))
    name = string(nameof(typeof(error)))
    return startswith(text, name) ? String(text) : "$name: $text"
end
