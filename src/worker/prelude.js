// Gives a script `call` and `callOrThrow`, and the engine the two functions that drive the script.
(send) => {
  // What resolves each unanswered call, by its number.
  const waiting = new Map();
  const { parse, stringify } = JSON;
  // An integer that a Number would round is read as a BigInt, and written with all its digits.
  const isRounded = (value) => Number.isInteger(value) && !Number.isSafeInteger(value);
  const exact = (_, value, { source }) =>
    isRounded(value) && /^-?\d+$/.test(source) ? BigInt(source) : value;
  JSON.parse = (text, reviver) => parse(text, reviver ?? (/\d{16}/.test(text) ? exact : undefined));
  BigInt.prototype.toJSON = function () {
    return JSON.rawJSON(String(this));
  };
  // Replaces what JSON would make `{}` of, and the half of an emoji that `slice` can leave.
  const plain = (_, value) => {
    if (value instanceof Set) return [...value];
    if (value instanceof Map) return Object.fromEntries(value);
    if (value instanceof Error) return String(value);
    return typeof value === "string" ? value.toWellFormed() : value;
  };
  const argument = (key, value) => {
    if (!isRounded(value)) return plain(key, value);
    throw new RangeError(`${key} has lost digits as a Number. Write it as a BigInt, such as 123n`);
  };
  const asText = (value) =>
    typeof value === "string" ? value.toWellFormed() : stringify(value, plain);
  const ignore = () => {};
  globalThis.console = { log: ignore, info: ignore, warn: ignore, error: ignore, debug: ignore };
  const call = (id, args) =>
    new Promise((resolve) => {
      const number = send(String(id), stringify(args ?? {}, argument));
      waiting.set(number, resolve);
    });
  globalThis.call = call;
  globalThis.callOrThrow = async (id, args) => {
    // Made before the wait, so that its stack has the script's line.
    const error = new Error();
    const result = await call(id, args);
    if (!result.isError) return result;
    error.message = `${id} failed: ${result.text}`;
    throw Object.assign(error, { result });
  };
  return {
    deliver(number, json) {
      const result = JSON.parse(json);
      const texts = (result.content ?? []).map((block) => block.text);
      result.text = texts.filter((text) => typeof text === "string").join("\n");
      waiting.get(number)(result);
      waiting.delete(number);
    },
    async start(script) {
      try {
        const returned = asText(await script());
        return returned ?? "The script returned nothing. Only what it returns is shown.";
      } catch (thrown) {
        throw thrown instanceof Error || thrown === null ? thrown : asText(thrown);
      }
    },
  };
};
