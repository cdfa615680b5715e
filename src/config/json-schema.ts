import * as z from "zod";
import { CONFIG_VERSION } from "./file.js";
import { KEYS, OPTIONS } from "./options.js";
import { settingsSchema } from "./settings.js";

/** What editors use to complete and check a config file. */
export function configJsonSchema(): object {
  const { $schema, properties = {} } = z.toJSONSchema(settingsSchema, { io: "input", target: "draft-7" });
  const settings = KEYS.filter((key) => !OPTIONS[key].once).map((key) => {
    const { help, repo } = OPTIONS[key];
    const description = `${help}.${repo ? "" : " Only in the user's own config, not a repository's."}`;
    return [key, { description, ...(properties[key] as object) }];
  });
  return {
    $schema,
    title: "sandbox-agent configuration",
    type: "object",
    allowComments: true,
    allowTrailingCommas: true,
    additionalProperties: false,
    properties: {
      $schema: { type: "string" },
      version: { description: "The version of this format.", const: CONFIG_VERSION },
      ...Object.fromEntries(settings),
    },
  };
}
