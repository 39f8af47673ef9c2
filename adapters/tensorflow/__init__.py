"""TensorFlow, with Keras where `tf.*` lacks the op.

A Keras layer is built once for each size and dtype, and gets our tensors through `stateless_call`. Keras documents
that a layer casts its weights and float inputs to its own dtype, so mixed float dtypes are unsupported there.
"""
