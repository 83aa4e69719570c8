/** The worker for WebAssembly. The imports are static, since ONNX Runtime starts its threads from this bundle too. */
import * as ort from "onnxruntime-web/wasm";
import { serve } from "./worker.js";

serve(ort);
