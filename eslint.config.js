import js from "@eslint/js";
import globals from "globals";

export default [
  { ignores: ["target", ".cross", ".go", "dist", ".rubies", "demo", "pkg"] },
  js.configs.recommended,
  { rules: { eqeqeq: "error", "no-var": "error", "prefer-const": "error", "max-len": ["error", 120] } },
  {
    files: ["assets/viewer/**"],
    languageOptions: { globals: globals.browser },
    rules: {
      "no-restricted-properties": [
        "error",
        ...["innerHTML", "outerHTML", "insertAdjacentHTML"].map((property) => ({
          property,
          message: "Names from the recorded program must stay text.",
        })),
      ],
      "no-restricted-syntax": [
        "error",
        {
          selector: "ImportDefaultSpecifier, ImportNamespaceSpecifier, ImportExpression",
          message: "The modules are joined into one by dropping each line that starts with `import`.",
        },
      ],
    },
  },
  // These also hold functions that run in the page.
  { files: ["tests/**", "bench/**"], languageOptions: { globals: { ...globals.node, ...globals.browser } } },
];
