// Node's fetch ignores HTTPS_PROXY, so this is what keeps a call that goes past the proxy on this machine.
const send = globalThis.fetch;
globalThis.fetch = (target, options) => {
  const { hostname } = new URL(target.url ?? target);
  if (hostname !== "127.0.0.1") throw new Error(`a call went past the proxy, to ${hostname}`);
  return send(target, options);
};
