"""A benchmark of `against=`: fused functions outside the catalogue, each with sound twins and one planted fault."""
