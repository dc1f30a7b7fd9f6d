"""Input size limits, checked before processing. docs/formats.md lists them."""

MAX_PANORAMA_SIDE = 32_768
MAX_FRAMES = 5_000_000
MAX_GROUND_TRUTH_ROWS = 5_000_000
MAX_VIEW_SIDE = 8_192
MAX_RUNS = 1_000_000
MAX_TEXT_BYTES = 512 * 2**20  # a file of ground truth
MAX_SETTINGS_BYTES = 16 * 2**20  # a scenario.toml or a test set
MAX_PANORAMA_PIXELS = 2**28
FPS_RANGE = (0.001, 100_000)
MAX_SEQUENCES = 20_000  # in one file of ground truth
MAX_LINE_LENGTH = 2**20  # characters in a row of ground truth
MAX_TOML_KEY_PARTS = 32  # the parsers' memory is quadratic in the parts of a dotted key
MAX_TOML_DELIMITERS = 300_000  # dots, commas, equals signs and brackets outside strings
MAX_SEARCH_DEPTH = 8  # directory levels below a source
MAX_YAML_KEYS = 1_000  # in one mapping
MAX_JSON_VALUES_PER_FRAME = 1_000  # a 360VOT label has about 30
