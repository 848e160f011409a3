"""Modalities that frozen pretrained networks compute. Only a run that uses one needs the `pretrained` extra."""
