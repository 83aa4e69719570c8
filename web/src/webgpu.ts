/** The worker for WebGPU, whose runtime is twice as large a download as WebAssembly's. */
import * as ort from "onnxruntime-web/webgpu";
import { serve } from "./worker.js";

serve(ort);
