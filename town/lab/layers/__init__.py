"""The layers' interfaces, and the plugins that fill them unless a scenario names others."""

from town.base.text import unknown
from town.lab.layers.identity import HmacAuth, Index, Keys, PlainAuth
from town.lab.layers.ledger import Ledger
from town.lab.layers.markets import ContractNet, Haggle
from town.lab.layers.privacy import Redactor
from town.lab.layers.records import KeyValueMemory, Receipts, Reputation
from town.lab.layers.transport import Envelopes, MemoryTransport

STOCK_LAYERS: dict[str, dict[str, type]] = {
    # NANDA Town's files name `partitioned.v1` when they hold a partition.
    "transport": {"memory.v1": MemoryTransport, "partitioned.v1": MemoryTransport},
    "communication": {"envelope.v1": Envelopes},
    "identity": {"keys.v1": Keys},
    "registry": {"index.v1": Index},
    "auth": {"hmac.v1": HmacAuth, "plain.v1": PlainAuth},
    "trust": {"reputation.v1": Reputation},
    "payments": {"ledger.v1": Ledger},
    "coordination": {"contractnet.v1": ContractNet},
    "negotiation": {"haggle.v1": Haggle},
    "memory": {"kv.v1": KeyValueMemory},
    "privacy": {"redact.v1": Redactor},
    "data_facts": {"evidence.v1": Receipts},
}
DEFAULT_LAYERS = {layer: next(iter(plugins)) for layer, plugins in STOCK_LAYERS.items()}


def unknown_layer(word: str) -> str:
    """The message for a name that is no layer's. People often name a layer by its plugin."""
    for layer, plugins in STOCK_LAYERS.items():
        if word in (plugin_id.partition(".")[0] for plugin_id in plugins):
            return f'unknown layer "{word}". Did you mean "{layer}"?'
    return unknown("layer", word, STOCK_LAYERS)
