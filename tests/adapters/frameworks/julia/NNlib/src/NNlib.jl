"Plain Julia functions under NNlib's names, most with a planted fault, for testing the worker where there is no Flux."
module NNlib

relu(x) = max(x, zero(x))
relu6(x) = Base.inferencebarrier(clamp(x, zero(x), oftype(x, 6)))
softsign(x) = x / (1.0 + abs(x))
tanh_fast(x) = tanh(x) + one(x) / 8
hardtanh(x) = ccall(:abort, Cvoid, ())
logcosh(x) = (println("noise on stdout"); throw(DomainError(x, "\"σ\" fails\n😀")))
swish(x::Float64) = x / (1 + exp(-x))
lisht(x) = (sleep(x); x)
softmax(x; dims) = x .= exp.(x) ./ sum(exp.(x); dims)

end
