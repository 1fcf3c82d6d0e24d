"""One payer's payments: which node is serving each, its result, and whether it was charged."""
