"""The attentive neural Turing machine (Zhao et al. 2020)."""
