import js from "@eslint/js";

const MARKUP = ["innerHTML", "outerHTML", "insertAdjacentHTML", "setHTMLUnsafe", "parseFromString", "srcdoc"];

export default [
  js.configs.recommended,
  {
    rules: {
      // tsc knows the globals.
      "no-undef": "off",
      "no-eval": "error",
      "no-restricted-properties": ["error", ...MARKUP.map((property) => ({ property, message: "Text stays text." }))],
      "prefer-const": "error",
      eqeqeq: "error",
    },
  },
];
