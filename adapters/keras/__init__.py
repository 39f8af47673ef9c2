"""Keras 3. These bindings use nothing but Keras, so they serve all three of its back ends."""
