"""Who owns a key. `protocol.py` has the rule, and its proof."""
