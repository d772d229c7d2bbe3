// Gives a script its `call`, and gives the engine the two functions that drive the script.
(send) => {
  const waiting = new Map();
  const { parse, stringify } = JSON;
  const ignore = () => {};
  globalThis.console = { log: ignore, info: ignore, warn: ignore, error: ignore, debug: ignore };
  globalThis.call = (id, args) =>
    new Promise((resolve) => waiting.set(send(String(id), stringify(args ?? {})), resolve));
  return {
    deliver(number, result) {
      waiting.get(number)(parse(result));
      waiting.delete(number);
    },
    async start(script) {
      const returned = await script();
      return typeof returned === "string" ? returned : (stringify(returned) ?? "The script returned nothing.");
    },
  };
};
