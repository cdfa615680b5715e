import { engine } from "../support/engine.js";
import { engineTarget } from "./engine.js";
import { conformance } from "./index.js";

conformance(engineTarget(() => engine, "debian"));
