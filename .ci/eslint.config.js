const names = ["document", "window", "prompt", "ResizeObserver"];
const globals = Object.fromEntries(names.map((name) => [name, "readonly"]));

module.exports = [require("@eslint/js").configs.recommended, { languageOptions: { sourceType: "script", globals } }];
