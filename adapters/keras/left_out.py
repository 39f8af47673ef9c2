"""The parameters of Keras' apis that no case draws. A reason that begins with "a gap" is work that remains."""

from ..binding import left_out

left_out(
    "keras.*",
    {
        "name": "it only names the layer",
        "data_format": "a gap, but for Conv2D and max_pool, which have a route for each order of axes",
        "synchronized": "it needs several replicas, and a case runs as one",
    },
)
left_out(
    "keras.layers.*",
    {
        "*_initializer unit_forget_bias weights": "an initializer, and weights are given",
        "*_regularizer *_constraint": "it acts in training, and not in a call",
        "quantization_config": "quantized layers are not in the catalogue",
        "lora_rank lora_alpha": "it needs two tensors that only lora_linear has",
    },
)
left_out(
    "keras.layers.*Conv?D* keras.layers.*Dense",
    {
        "activation": "a function that is applied afterwards, as in a chain",
        "training": "it only switches the updates of quantized layers",
    },
)
left_out(
    "keras.layers.*Attention keras.layers.*RNN* keras.layers.*LSTM* keras.layers.GRU* *.Bidirectional",
    {
        "*dropout seed training": "random inside the layer, where the draw cannot be read back",
    },
)
left_out(
    "keras.layers.*RNN keras.layers.*LSTM* keras.layers.GRU",
    {
        "return_sequences return_state": "all outputs are always judged",
        "stateful": "it only keeps the last state as the next call's first, and both are drawn or judged",
        "unroll": "a route of LSTM has it, and the layers share that loop",
        "use_cudnn": "it insists on a kernel that is otherwise chosen where there is one",
    },
)
left_out(
    "keras.*ttention",
    {
        "query_mask value_mask key_mask": "it is joined with attention_mask, which is drawn",
        "return_attention_scores": "the op has no output for the weights",
        "attention_axes": "the op has positions on one axis",
        "use_gate": "it needs a gate's weights, which the op lacks",
        "flash_attention": "it insists on a kernel that is otherwise chosen where there is one",
        "attn_logits_soft_cap": "Keras takes it only on a TPU",
    },
)
left_out(
    "keras.layers.*Dropout",
    {
        "noise_shape": "the spatial dropouts are made of it",
    },
)
left_out(
    "keras.layers.*Normalization *.layer_normalization",
    {
        "renorm*": "it needs more running statistics, which the op lacks",
        "training": "without it the op's second output, the new vector, is not made",
        "rms_scaling": "deprecated in favour of rms_normalization",
    },
)
left_out(
    "keras.layers.Embedding",
    {
        "mask_zero": "it only makes a mask for later layers",
    },
)
left_out(
    "keras.layers.UpSampling2D keras.ops.image.*",
    {
        "interpolation": "it goes to keras.ops.image.resize, where it is drawn",
        "*_to_aspect_ratio fill_mode": "it crops or pads before the resize, as in a chain",
        "fill_value": "the ops have 0 outside the image, as torch's have",
    },
)
left_out(
    "keras.losses.*crossentropy",
    {
        "axis": "with integer labels only -1 is taken; for binary losses it is only the axis of a mean",
        "from_logits": "on TensorFlow it clips probabilities before it normalizes them, as no op does",
    },
)
left_out(
    "keras.ops.nn.*_hot",
    {
        "dtype sparse axis": "a gap: other forms of the result",
    },
)
left_out(
    "keras.ops.segment_* keras.ops.top_k",
    {
        "sorted": "a promise that drawn indices do not keep; or for top_k, an order that is left open",
        "is_stable": "it only orders ties, which may go either way",
    },
)
left_out(
    "keras.layers.RandomRotation",
    {
        "seed training": "the angle is given, and always applied",
        "fill_mode fill_value": "the op has 0 outside the image",
    },
)
left_out(
    "keras.layers.STFTSpectrogram keras.ops.istft",
    {
        "expand_dims padding periodic scaling length": "a gap: other shapes, windows and scales",
    },
)
left_out(
    "keras.optimizers.*",
    {
        "*clip* *ema* gradient_accumulation_steps loss_scale_factor": "it acts before or after the step",
    },
)
left_out("keras.optimizers.Adagrad", {"initial_accumulator_value": "only for the first state, and the state is given"})
