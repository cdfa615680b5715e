import { conformance } from "../../conformance/index.js";
import { podTarget } from "./target.js";

conformance(podTarget("busybox"));
