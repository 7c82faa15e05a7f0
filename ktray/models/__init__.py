"""A batch becomes logits. Settings sit beside each model, apart from torch; `table` lists them."""
