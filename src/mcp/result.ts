import type { CallToolResult } from "@modelcontextprotocol/client";
import { messageOf } from "../agent/errors.js";
import type { ToolOutput } from "../agent/tool.js";
import { isImage, showImage } from "../tools/image.js";

/** A server's answer as text and at most one image. The loop clips the text, as it does any tool's. */
export async function outputFrom({
  content,
  structuredContent,
  isError,
}: CallToolResult): Promise<ToolOutput> {
  const parts: string[] = [];
  let picture: ToolOutput | undefined;
  for (const block of content) {
    if (block.type === "text") parts.push(block.text);
    else if (block.type === "resource_link") parts.push(`[A link to ${block.uri}]`);
    else if (block.type === "resource" && "text" in block.resource) parts.push(block.resource.text);
    else if (block.type === "image" && !picture) {
      picture = await pictureFrom(Buffer.from(block.data, "base64"));
      parts.push(picture.text);
    } else parts.push(`[${block.type === "image" ? "A further image" : "Binary content"} is not shown]`);
  }
  if (parts.length === 0 && structuredContent !== undefined) parts.push(JSON.stringify(structuredContent));
  return { text: parts.join("\n"), isError: isError === true, image: picture?.image };
}

async function pictureFrom(bytes: Buffer): Promise<ToolOutput> {
  if (!isImage(bytes)) return { text: "[An image that is not PNG, JPEG, GIF or WebP is not shown]" };
  return showImage(bytes, "An image").catch((error: unknown) => ({ text: `[${messageOf(error)}]` }));
}
