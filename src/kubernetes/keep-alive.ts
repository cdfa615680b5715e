import { WebSocket } from "ws";

const MAX_UNANSWERED = 3;
/** Less than a pipe holds, so this much input never keeps the server from reading a ping. */
const NEVER_BLOCKS = 32 * 1024;

/**
 * Pings, since load balancers cut a connection that has been idle for a minute. A connection can also die without a
 * word, and its command would then seem to run out of time. `written` counts the bytes of input so far.
 */
export function keepAlive(
  socket: WebSocket,
  silenceMs: number,
  written: () => number,
  onSilence: () => void,
): void {
  let unanswered = 0;
  let received = 0;
  const timer = setInterval(() => {
    // No answer is read while we hold output back, and a ping to a server that has finished would discard that output.
    if (socket.readyState !== WebSocket.OPEN || socket.isPaused) return;
    // A ping may be waiting behind input that the process has not read.
    if (written() - received > NEVER_BLOCKS) unanswered = 0;
    if (unanswered++ < MAX_UNANSWERED) socket.ping(String(written()));
    else onSilence();
  }, silenceMs / MAX_UNANSWERED).unref();
  socket.on("message", () => (unanswered = 0));
  socket.on("pong", (echo) => {
    unanswered = 0;
    received = Number(echo.toString()) || received;
  });
  socket.on("close", () => clearInterval(timer));
}
