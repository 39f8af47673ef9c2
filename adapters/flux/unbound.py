"""What NNlib and Optimisers offer of the catalogue's ops, and has no binding."""

from ..binding import unbound

unbound("rotate_image", api="NNlib.imrotate", reason="no binding has been run against NNlib")
unbound("stft", api="NNlib.stft", reason="it needs FFTW, which the Julia project does not have")
unbound("istft", api="NNlib.istft", reason="it needs FFTW, which the Julia project does not have")
unbound("spectrogram", api="NNlib.spectrogram", reason="it needs FFTW, which the Julia project does not have")
unbound("mel_filterbank", api="NNlib.melscale_filterbanks", reason="no binding has been run against NNlib")
unbound("causal_conv1d", api="Flux.Conv", reason="no binding has been run against Flux")
unbound("sgd_step", api="Optimisers.Momentum", reason="no binding has been run against Optimisers")
unbound("adam_step", api="Optimisers.Adam", reason="no binding has been run against Optimisers")
unbound("adamw_step", api="Optimisers.AdamW", reason="no binding has been run against Optimisers")
unbound("rmsprop_step", api="Optimisers.RMSProp", reason="no binding has been run against Optimisers")
unbound("adagrad_step", api="Optimisers.AdaGrad", reason="no binding has been run against Optimisers")
