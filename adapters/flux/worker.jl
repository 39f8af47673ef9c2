# One flux target's process: `julia worker.jl DEVICE [VARIABLE]...` answers calls on stdin with observations on stdout.
# The variables are those that the target sets itself. It needs only the standard library, and loads what it finds.

module Worker

# This code meets ever new types and does little with them, so compiling it well would take longer than running it.
Base.Experimental.@compiler_options optimize = 0 infer = false

import Random

include("messages.jl")
include("packages.jl")
include("arrays.jl")
include("passes.jl")

const DEVICE_PACKAGES = Dict("jlarrays" => (:JLArrays,), "cuda" => (:CUDA, :cuDNN, :NNlibCUDA))

function main(kind::String, chosen::String...)
    # The messages move off the standard streams, where a package's print would corrupt them.
    calls, answers = stdin, stdout
    redirect_stdin(open("/dev/null"))
    redirect_stdout(stderr)
    choose_environment("JULIA_PROJECT" in chosen || "JULIA_LOAD_PATH" in chosen)
    versions = try
        load((:Flux, :NNlib, :Zygote, :BFloat16s, get(DEVICE_PACKAGES, kind, ())...))
    catch error
        return send(answers, record("Greeting", problem = "a package does not load: $(describe(error))"))
    end
    push!(versions, "julia" => string(VERSION))
    Base.invokelatest(serve, calls, answers, kind, versions)
end

function serve(calls::IO, answers::IO, kind::String, versions)
    isdefined(Main, :BFloat16s) && (DTYPES[Main.BFloat16s.BFloat16] = "bfloat16")
    device = find_device(kind)
    if device isa String
        has = locate(:JLArrays) === nothing ? "cpu" : "cpu, jlarrays"
        return send(answers, record("Greeting", problem = "$device. Its devices here: $has"))
    end
    send(answers, record("Greeting"; versions, devices = Any[kind]))
    while !eof(calls)
        send(answers, answer(device, receive(calls)))
    end
end

"The device, or why there is none."
function find_device(kind::String)
    kind == "cpu" && return Device(kind, nothing, Array)
    haskey(DEVICE_PACKAGES, kind) || return "the flux adapter does not run on $kind"
    package = first(DEVICE_PACKAGES[kind])
    isdefined(Main, package) || return "its Julia project has no $package"
    kind == "cuda" && !Main.CUDA.functional() && return "CUDA.jl finds no GPU that works"
    owner, array = kind == "cuda" ? (Main.CUDA, Main.CUDA.CuArray) : (Main.JLArrays.GPUArrays, Main.JLArrays.JLArray)
    owner.allowscalar(false)
    return Device(kind, owner, array)
end

end

Worker.main(ARGS...)
