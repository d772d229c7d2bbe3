// Gives a script its `call`, and gives the engine the two functions that drive the script.
(send) => {
  const waiting = new Map();
  const { parse, stringify } = JSON;
  // JSON would make `{}` of these. `slice` can cut an emoji in half, which is not text.
  const plain = (_, value) => {
    if (value instanceof Set) return [...value];
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Error) return String(value);
    return typeof value === "string" ? value.toWellFormed() : value;
  };
  const asText = (value) => (typeof value === "string" ? value.toWellFormed() : stringify(value, plain));
  const ignore = () => {};
  globalThis.console = { log: ignore, info: ignore, warn: ignore, error: ignore, debug: ignore };
  globalThis.call = (id, args) =>
    new Promise((resolve) => waiting.set(send(String(id), stringify(args ?? {}, plain)), resolve));
  return {
    deliver(number, result) {
      waiting.get(number)(parse(result));
      waiting.delete(number);
    },
    async start(script) {
      try {
        return asText(await script()) ?? "The script returned nothing. Only what it returns is shown.";
      } catch (thrown) {
        throw thrown instanceof Error || thrown === null ? thrown : asText(thrown);
      }
    },
  };
};
