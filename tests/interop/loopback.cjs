// Preloaded into Node servers that would otherwise listen on every interface.
const { Server } = require("node:net");
const listen = Server.prototype.listen;
Server.prototype.listen = function (port, ...rest) {
  const bare = /^\d+$/.test(String(port)) && typeof rest[0] !== "string";
  if (!bare) return listen.call(this, port, ...rest);
  // A host name would be looked up first, and callers expect the port to be bound at once.
  return listen.call(this, require("node:net")._createServerHandle("127.0.0.1", Number(port), 4), ...rest);
};
