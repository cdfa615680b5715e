import { execFileSync } from "node:child_process";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import http from "node:http";
import net from "node:net";
import { join } from "node:path";
import { afterAll } from "vitest";
import { folder } from "../support/folders.js";

const closers: (() => void)[] = [];
afterAll(() => {
  for (const close of closers.splice(0)) close();
});

/** Listens on loopback until the test file ends, and gives the port. */
export async function listen(server, host = "127.0.0.1"): Promise<number> {
  server.on("connection", (socket) => closers.push(() => socket.destroy()) && socket.on("error", () => {}));
  closers.push(() => server.close());
  await once(server.listen(0, host), "listening");
  return server.address().port;
}

/** A web server that says hello, and keeps what it was asked. */
export async function website(create = (handler) => http.createServer(handler)) {
  const requests: http.IncomingMessage[] = [];
  const server = create((request, response) => {
    requests.push(request);
    response.end(`hello ${request.url}`);
  });
  return { server, requests, port: await listen(server) };
}

/** A self-signed certificate. `file` holds it together with its key. */
export function certificate(...names) {
  const dir = folder();
  const request =
    "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -keyout both.pem -out both.pem";
  const alternatives = names.map((name) => `${net.isIP(name) ? "IP" : "DNS"}:${name}`).join();
  const subject = ["-subj", `/CN=${names[0]}`, "-addext", `subjectAltName=${alternatives}`];
  execFileSync("openssl", [...request.split(" "), ...subject], { cwd: dir, stdio: "pipe" });
  const file = join(dir, "both.pem");
  const both = readFileSync(file, "utf8");
  return { file, key: both, cert: both.slice(both.indexOf("-----BEGIN CERTIFICATE")) };
}

/** A company's proxy, which wants a login and knows every host as loopback. */
export async function companyProxy(login, create = () => http.createServer()) {
  const asked: string[] = [];
  const admits = (request) => {
    asked.push(`${request.method} ${request.url}`);
    return request.headers["proxy-authorization"] === `Basic ${btoa(login)}`;
  };
  const server = create()
    .on("request", (request, response) =>
      response.writeHead(admits(request) ? 200 : 407).end("from the proxy"),
    )
    .on("connect", (request, client) => {
      if (!admits(request)) return client.end("HTTP/1.1 407 Login needed\r\n\r\n");
      client.write("HTTP/1.1 200 OK\r\n\r\n");
      const target = net.connect(Number(request.url.split(":").at(-1)), "127.0.0.1");
      client.pipe(target.on("error", () => client.destroy())).pipe(client);
    });
  return { asked, port: await listen(server) };
}
