// A registry that wants the login user:secret and holds one image, private/app:latest, besides those that
// are pushed. It prints its port.
import { createHash, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { gzipSync } from "node:zlib";

const digest = (bytes) => `sha256:${createHash("sha256").update(bytes).digest("hex")}`;
const describe = (type, bytes) => ({
  mediaType: `application/vnd.docker.${type}`,
  size: bytes.length,
  digest: digest(bytes),
});

const emptyTar = Buffer.alloc(1024);
const layer = gzipSync(emptyTar);
const architecture = process.arch === "x64" ? "amd64" : process.arch;
const config = JSON.stringify({
  architecture,
  os: "linux",
  config: {},
  rootfs: { type: "layers", diff_ids: [digest(emptyTar)] },
});
const mediaType = "application/vnd.docker.distribution.manifest.v2+json";
const manifest = JSON.stringify({
  schemaVersion: 2,
  mediaType,
  config: describe("container.image.v1+json", config),
  layers: [describe("image.rootfs.diff.tar.gzip", layer)],
});
const content = {
  "/v2/": "{}",
  "/v2/private/app/manifests/latest": manifest,
  [`/v2/private/app/manifests/${digest(manifest)}`]: manifest,
  [`/v2/private/app/blobs/${digest(config)}`]: config,
  [`/v2/private/app/blobs/${digest(layer)}`]: layer,
  // Its blobs are missing, so the pull fails only after the engine has answered 200.
  "/v2/private/broken/manifests/latest": manifest,
  [`/v2/private/broken/manifests/${digest(manifest)}`]: manifest,
};

const uploads = new Map();
const types = {};

async function receive(request, response) {
  const { pathname, searchParams } = new URL(request.url, "http://registry");
  const bytes = Buffer.concat([uploads.get(pathname) ?? Buffer.alloc(0), await buffer(request)]);
  const Location = request.method === "POST" ? `${pathname}${randomUUID()}` : pathname;
  if (request.method !== "PUT") {
    uploads.set(Location, bytes);
    return response.writeHead(202, { Location, Range: `0-${Math.max(bytes.length - 1, 0)}` }).end();
  }
  const byDigest = pathname.replace(/(uploads\/)?[^/]*$/, digest(bytes));
  for (const path of searchParams.has("digest") ? [byDigest] : [byDigest, pathname]) {
    content[path] = bytes;
    types[path] = request.headers["content-type"];
  }
  response.writeHead(201, { Location: byDigest, "Docker-Content-Digest": digest(bytes) }).end();
}

const server = createServer((request, response) => {
  const { url, headers, method } = request;
  const refuse = (status, code) => {
    response.writeHead(status, {
      "Content-Type": "application/json",
      "WWW-Authenticate": 'Basic realm="test"',
    });
    response.end(JSON.stringify({ errors: [{ code, message: code.toLowerCase() }] }));
  };
  if (headers.authorization !== `Basic ${btoa("user:secret")}`) return refuse(401, "UNAUTHORIZED");
  if (method !== "GET" && method !== "HEAD") return void receive(request, response);
  const body = content[url];
  if (!body) return refuse(404, url.includes("/blobs/") ? "BLOB_UNKNOWN" : "MANIFEST_UNKNOWN");
  response.writeHead(200, {
    "Content-Type": types[url] ?? mediaType,
    "Content-Length": body.length,
    "Docker-Content-Digest": digest(body),
  });
  response.end(body);
});
server.listen(0, "127.0.0.1", () => console.log(`port ${server.address().port}`));
