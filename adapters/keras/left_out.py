"""The parameters of Keras' apis that no case draws. A reason that begins with "a gap" is work that remains."""

from ..binding import left_out

left_out(
    "keras.*",
    {
        "name": "it only names the layer",
        "data_format": "a gap: it only orders the axes, and one order is run",
        "synchronized": "a gap: statistics across replicas",
    },
)
left_out(
    "keras.layers.*",
    {
        "*_initializer unit_forget_bias weights": "an initializer, and weights are given",
        "*_regularizer *_constraint": "it acts in training, and not in a call",
        "quantization_config": "quantized layers are not in the catalogue",
        "lora_rank lora_alpha": "a gap: a low-rank update of the kernel",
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
        "stateful": "a gap: it starts from the last call's state",
        "unroll use_cudnn": "a gap: the layer chooses how its loop is run",
    },
)
left_out(
    "keras.*ttention",
    {
        "query_mask value_mask key_mask": "it is joined with attention_mask, which is drawn",
        "return_attention_scores": "a gap: the weights as a second output",
        "attention_axes": "a gap: positions on several axes",
        "use_gate": "a gap: a gate with weights of its own",
        "flash_attention": "it insists on a kernel that is otherwise chosen where there is one",
        "attn_logits_soft_cap": "Keras takes it only on a TPU",
    },
)
left_out(
    "keras.layers.*Dropout",
    {
        "noise_shape": "a gap, but for the spatial dropouts, which are made of it",
    },
)
left_out(
    "keras.layers.*Normalization *.layer_normalization",
    {
        "renorm*": "a gap: batch renormalization",
        "axis": "a gap: the channels are on one axis in every case",
        "training": "a gap: the vector is always updated",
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
        "*_to_aspect_ratio fill_mode": "a gap: a crop or padding before the resize",
        "fill_value": "a gap: the ops have only 0 outside the image",
    },
)
left_out(
    "keras.losses.*crossentropy",
    {
        "axis": "with integer labels only -1 is taken; for binary losses it is only the axis of a mean",
        "from_logits": "a gap: probabilities with integer labels",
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
        "fill_mode fill_value": "a gap: the op has only 0 outside the image",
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
        "*clip* *ema* gradient_accumulation_steps loss_scale_factor": "a gap: what the optimizer does around a step",
    },
)
left_out("keras.optimizers.Adagrad", {"initial_accumulator_value": "only for the first state, and the state is given"})
