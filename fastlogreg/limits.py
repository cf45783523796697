"""The stated limits. Input past one is refused before any memory is spent on it."""

MAX_BITS = 28
MAX_COLUMNS = 10_000
MAX_FEATURES = 65_000  # of one row, crosses included; the slot sketch stores this index in 16 bits
MAX_ROW_BYTES = 16 << 20
MAX_NAME_COUNT = 32_767  # the slot sketch counts rows in 15 bits
MAX_SETTINGS = 64  # for one `tune`
MAX_MODEL_BYTES = 16 << 30
MAX_SLICES = 100_000  # for `evaluate --by`
MAX_FIELDS = 128  # columns that interact; a slot's code has seven bits for its field
MAX_FACTORS = 128
MAX_CLASSES = 10_000
MAX_WEIGHTS = 1 << MAX_BITS  # of a multiclass model: its features in use, times its classes
