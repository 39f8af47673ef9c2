# `julia setup.jl [PROJECT] [PACKAGE@VERSION]...` installs what layerdiff's `flux` target needs.
#
# This folder may be read-only, so Project.toml is copied to PROJECT, unless that has one. The default is the shared
# environment in which the target looks. A package that is named is added in that version.

import Pkg

include("packages.jl")

function setup(arguments)
    isrelease(argument) = occursin(r"^\w+@\d", argument)
    folders = filter(!isrelease, arguments)
    if length(folders) > 1 || any(startswith("-"), folders)
        println(stderr, "usage: julia setup.jl [PROJECT] [PACKAGE@VERSION]...")
        exit(2)
    end
    project = joinpath(isempty(folders) ? shared_environment() : folders[1], "Project.toml")
    if !isfile(project)
        mkpath(dirname(project))
        write(project, read(joinpath(@__DIR__, "Project.toml")))  # `cp` would keep it read-only
    end
    Pkg.activate(dirname(project))
    releases = split.(filter(isrelease, arguments), '@')
    isempty(releases) || Pkg.add([Pkg.PackageSpec(name = String(name), version = String(v)) for (name, v) in releases])
    Pkg.instantiate()
    Pkg.precompile()
end

setup(ARGS)
