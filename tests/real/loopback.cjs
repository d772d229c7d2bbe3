// Preloaded into a server that would listen on every interface: binds a free loopback port, and prints it.
const { Server } = require("node:net");
const { listen } = Server.prototype;
Server.prototype.listen = function () {
  return listen.call(this, 0, "127.0.0.1", () => console.log(this.address().port));
};
console.log = ((log) => (line) => typeof line === "number" && log(String(line)))(console.log);
