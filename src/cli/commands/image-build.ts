import { type Command, REPO_FLAG, settingFlags } from "../command.js";

export const imageBuild: Command = {
  name: "image build",
  summary: "Build the default image now, rather than on first use",
  flags: { ...settingFlags(["image"]), ...REPO_FLAG },
  examples: [
    ["", "Build the default image, and print its name"],
    ["--image python:3.13", "Pull another image instead"],
  ],
  async action(context) {
    const { output, signal } = context;
    const settings = await context.settings();
    const { connectEngine } = await import("../../docker/engine.js");
    const { ensureImage } = await import("../../docker/images.js");
    const image = await ensureImage(await connectEngine(), {
      image: settings.image,
      signal,
      emit: output.emit,
    });
    output.report({ type: "image", ...image }, image.name);
  },
};
