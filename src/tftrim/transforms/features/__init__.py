"""The preprocessing of ranking and tabular models, which spends a few small ops on each of many features."""
