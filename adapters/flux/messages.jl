# The wire format of ../messages.py. The standard library has no JSON, so here is as much as the headers need.

const PROTOCOL = 1
const STORAGE = Dict(
    "<f8" => Float64, "<f4" => Float32, "<f2" => Float16, "<i8" => Int64, "<i4" => Int32, "|b1" => Bool,
)

"An array on the wire. Its axes are the reverse of NumPy's, so the bytes are the same."
struct Tensor
    values::Array
    dtype::String
end

"A JSON object whose keys keep their order."
const Fields = Vector{Pair{String,Any}}

record(kind; fields...) = Pair{String,Any}["\$record" => kind, (String(key) => item for (key, item) in fields)...]

"The next message, as dictionaries, vectors and tensors."
function receive(io::IO)
    header = parse_json(IOBuffer(read!(io, Vector{UInt8}(undef, ltoh(read(io, UInt32))))))
    header["version"] == PROTOCOL || error("got a message of version $(header["version"]), want version $PROTOCOL")
    return unpack(header["body"], Any[read!(io, Vector{UInt8}(undef, size)) for size in header["sizes"]])
end

function send(io::IO, message)
    blobs, text, whole = Any[], IOBuffer(), IOBuffer()
    body = pack(message, blobs)
    write_json(text, Pair{String,Any}["version" => PROTOCOL, "body" => body, "sizes" => Any[sizeof(b) for b in blobs]])
    header = take!(text)
    write(whole, htol(UInt32(length(header))), header)
    foreach(blob -> write(whole, blob), blobs)
    write(io, take!(whole))
    flush(io)
end

function unpack(value, blobs)
    value isa Vector && return Any[unpack(item, blobs) for item in value]
    value isa Dict || return value
    haskey(value, "\$blob") || return Dict{String,Any}(key => unpack(item, blobs) for (key, item) in value)
    values = Array{STORAGE[value["storage"]]}(undef, reverse(value["shape"])...)
    return Tensor(read!(IOBuffer(blobs[value["\$blob"] + 1]), values), value["dtype"])
end

function pack(value, blobs)
    value isa Fields && return Pair{String,Any}[key => pack(item, blobs) for (key, item) in value]
    value isa Vector && return Any[pack(item, blobs) for item in value]
    value isa Tensor || return value
    push!(blobs, value.values)
    return Pair{String,Any}[
        "\$blob" => length(blobs) - 1,
        "storage" => findfirst(==(eltype(value.values)), STORAGE),
        "shape" => Any[reverse(size(value.values))...],
        "dtype" => value.dtype,
        "layout" => "contiguous",
    ]
end

function parse_json(io::IO)
    skipchars(isspace, io)
    if accept(io, '{')
        entries = Dict{String,Any}()
        while !accept(io, '}')
            key = parse_json(io)
            accept(io, ':') || error("a damaged message")
            entries[key] = parse_json(io)
            accept(io, ',')
        end
        return entries
    elseif accept(io, '[')
        items = Any[]
        while !accept(io, ']')
            push!(items, parse_json(io))
            accept(io, ',')
        end
        return items
    end
    accept(io, '"') && return parse_string(io)
    word = ""
    while !(peek(io, Char) in ",]} ")
        word *= read(io, Char)
    end
    word == "null" && return nothing
    return word in ("true", "false") ? word == "true" : something(tryparse(Int, word), parse(Float64, word))
end

"Skip `char`, if it comes next."
accept(io::IO, char::Char) = peek(skipchars(isspace, io), Char) == char && read(io, Char) == char

const ESCAPES = Dict('b' => '\b', 'f' => '\f', 'n' => '\n', 'r' => '\r', 't' => '\t')

"Python writes all but ASCII as escaped UTF-16."
function parse_string(io::IO)
    units = UInt16[]
    while (char = read(io, Char)) != '"'
        if char == '\\'
            char = read(io, Char)
            push!(units, char == 'u' ? parse(UInt16, String(read(io, 4)), base = 16) : get(ESCAPES, char, char))
        else
            push!(units, char)
        end
    end
    return transcode(String, units)
end

function write_json(io::IO, value)
    if value isa Vector
        print(io, value isa Fields ? '{' : '[')
        for (index, item) in enumerate(value)
            index > 1 && print(io, ',')
            write_json(io, item)
        end
        print(io, value isa Fields ? '}' : ']')
    elseif value isa Pair
        write_json(io, value.first)
        print(io, ':')
        write_json(io, value.second)
    elseif value isa AbstractString
        print(io, '"')
        for char in value
            if !isvalid(char)
                print(io, '\ufffd')
            elseif char < ' ' || char in "\"\\"
                print(io, "\\u", string(UInt32(char), base = 16, pad = 4))
            else
                print(io, char)
            end
        end
        print(io, '"')
    else
        print(io, value === nothing ? "null" : value)
    end
end
