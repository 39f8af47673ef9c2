"Pullbacks of elementwise functions by differences, with two planted faults."
module Zygote

const STEP = 2.0^-10

"The gradient is Float64 whatever x is, and its type cannot be inferred for a matrix."
function pullback(f, x)
    slope = (f(x .+ STEP) .- f(x .- STEP)) ./ (2 * STEP)
    return f(x), dy -> (ndims(x) == 2 ? Base.inferencebarrier(dy .* slope) : dy .* slope,)
end

end
