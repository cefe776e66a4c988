// Reads the data that the page carries.

/** @param {string} name */
export async function unpack(name) {
  const text = document.getElementById(`data/${name}`)?.textContent;
  if (!text) throw new Error("part of the file is missing");
  const binary = atob(text);
  const packed = new Uint8Array(binary.length);
  for (let at = 0; at < packed.length; at++) packed[at] = binary.charCodeAt(at);
  const inflater = new DecompressionStream("deflate");
  const writer = inflater.writable.getWriter();
  const reading = new Response(inflater.readable).arrayBuffer();
  const [buffer] = await Promise.all([reading, writer.write(packed), writer.close()]);
  return new Uint8Array(buffer);
}

/**
 * @param {string} name
 * @returns {Promise<unknown>}
 */
export const unpackJson = async (name) => JSON.parse(new TextDecoder().decode(await unpack(name)));

/** Numbers of seven bits a byte, the lowest first. */
export class Numbers {
  /** @param {Uint8Array} bytes */
  constructor(bytes) {
    this.bytes = bytes;
    this.at = 0;
  }

  get done() {
    return this.at >= this.bytes.length;
  }

  next() {
    let value = 0;
    for (let shift = 0; ; shift += 7) {
      const byte = this.bytes[this.at++];
      value |= (byte & 127) << shift;
      if (!(byte & 128)) return value;
    }
  }
}
