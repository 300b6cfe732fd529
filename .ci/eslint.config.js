const globals = { document: "readonly", window: "readonly", prompt: "readonly" };

module.exports = [require("@eslint/js").configs.recommended, { languageOptions: { sourceType: "script", globals } }];
