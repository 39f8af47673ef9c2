# Where the worker looks for packages, and how it loads those that are there.

const UUIDS = (
    Flux = "587475ba-b771-5e3f-ad9e-33799f191a9c",
    NNlib = "872c559c-99b0-510c-b3b7-b6c96a88d5cd",
    Zygote = "e88e6eb3-aa80-5325-afca-941959d7151f",
    BFloat16s = "ab4f0b2a-ad5b-11e8-123f-65d77653426b",
    JLArrays = "27aeb0d3-9eb9-45fb-866b-73c2ecf80fcb",
    CUDA = "052768ef-5323-5732-b1bb-66c8b64840ba",
    cuDNN = "02a925ec-e4fe-4b08-9a7e-0d78e3d38ccd",
    NNlibCUDA = "a00861dc-f156-4864-bf3c-e6376f28a68d",
)

"One for each minor release of Julia, since a manifest fits only one."
shared_environment() = joinpath(first(DEPOT_PATH), "environments", "layerdiff-v$(VERSION.major).$(VERSION.minor)")

"""
Use the first of: the project that the target chose, an inherited one that has NNlib, the shared environment, and Julia's
default one. They are never stacked, which would mix one release's packages with another's.
"""
function choose_environment(chosen::Bool)
    usual = copy(LOAD_PATH)
    filter!(!=("@v#.#"), LOAD_PATH)
    inherited = any(name -> !isempty(get(ENV, name, "")), ("JULIA_PROJECT", "JULIA_LOAD_PATH"))
    (chosen || inherited && locate(:NNlib) !== nothing) && return
    shared = isfile(joinpath(shared_environment(), "Project.toml"))
    copy!(LOAD_PATH, shared ? [shared_environment(), "@stdlib"] : usual)
end

"A package's id and source file, even if it is only a dependency of the project's own, as NNlib is of Flux."
function locate(name::Symbol)
    id = something(Base.identify_package(String(name)), Base.PkgId(Base.UUID(UUIDS[name]), String(name)))
    file = Base.locate_package(id)
    return file === nothing ? nothing : (; id, file)
end

"Load those of the packages that are installed, into Main. Gives each one's version."
function load(names)
    versions = Pair{String,Any}[]
    for name in names
        package = locate(name)
        package === nothing && continue
        Core.eval(Main, :(const $name = $(Base.require(package.id))))
        project = joinpath(dirname(dirname(package.file)), "Project.toml")
        version = match(r"^version\s*=\s*\"(.*)\""m, isfile(project) ? read(project, String) : "")
        push!(versions, String(name) => version === nothing ? "unknown" : String(version[1]))
    end
    return versions
end
