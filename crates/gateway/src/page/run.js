// One run, over a WebSocket of its own.

const MAX_PAYLOAD = 2 ** 20;
const HEADER = 5;
// A K frame waits behind input that the program has not read. Hanging up always works.
const STOP_PATIENCE_MS = 2000;

const encode = (text) => new TextEncoder().encode(text);

function frame(letter, payload = new Uint8Array()) {
  const bytes = new Uint8Array(HEADER + payload.length);
  bytes[0] = letter.charCodeAt(0);
  new DataView(bytes.buffer).setUint32(1, payload.length);
  bytes.set(payload, HEADER);
  return bytes;
}

function connect(key) {
  const address = new URL("v1/socket", location.href);
  address.protocol = address.protocol.replace("http", "ws");
  // The key goes in a subprotocol, since a browser can set no other header on a WebSocket.
  const protocols = ["jaild.v1"];
  const base64 = btoa(String.fromCharCode(...encode(key)));
  if (key) protocols.push(`key.${base64.replaceAll("+", "-").replaceAll("/", "_").replaceAll("=", "")}`);
  return Object.assign(new WebSocket(address, protocols), { binaryType: "arraybuffer" });
}

export class Run {
  #socket;
  #listener;
  #isOver = false;
  // Each stream has its own decoder, since a character may be split between frames.
  #decoders = { stdout: new TextDecoder(), stderr: new TextDecoder() };

  /** `listener` gets `started()`, `output(stream, text)`, and last `ended({result} or {problem})`. */
  constructor(body, key, listener) {
    this.#listener = listener;
    const payload = encode(JSON.stringify(body));
    if (payload.length > MAX_PAYLOAD) {
      queueMicrotask(() => this.#end({ problem: "The program is over 1 MB: shorten it." }));
      return;
    }
    let problem = "The gateway did not take the run: it may be busy or stopping, or the key is wrong.";
    this.#socket = connect(key);
    this.#socket.onopen = () => {
      problem = "The connection to the gateway was lost, so there is no verdict: run it again.";
      this.#socket.send(frame("P", payload));
    };
    this.#socket.onmessage = ({ data }) => this.#receive(new Uint8Array(data));
    this.#socket.onclose = () => this.#end({ problem });
  }

  type(text) {
    const bytes = encode(text);
    for (let at = 0; at < bytes.length; at += MAX_PAYLOAD) {
      this.#socket.send(frame("I", bytes.subarray(at, at + MAX_PAYLOAD)));
    }
  }

  endInput() {
    this.#socket.send(frame("I"));
  }

  stop() {
    const isOpen = this.#socket.readyState === WebSocket.OPEN;
    if (isOpen) this.#socket.send(frame("K"));
    setTimeout(() => this.#end({ problem: "The job was cancelled." }), isOpen ? STOP_PATIENCE_MS : 0);
  }

  #receive(bytes) {
    const letter = String.fromCharCode(bytes[0]);
    const payload = bytes.subarray(HEADER);
    const json = () => JSON.parse(new TextDecoder().decode(payload));
    const stream = { O: "stdout", E: "stderr" }[letter];
    if (stream) this.#listener.output(stream, this.#decoders[stream].decode(payload, { stream: true }));
    else if (letter === "S") this.#listener.started();
    else if (letter === "R") this.#end({ result: json() });
    else if (letter === "X") this.#end({ problem: json().error.message });
  }

  #end(ending) {
    if (this.#isOver) return;
    this.#isOver = true;
    this.#socket?.close();
    for (const [stream, decoder] of Object.entries(this.#decoders)) {
      this.#listener.output(stream, decoder.decode());
    }
    this.#listener.ended(ending);
  }
}
