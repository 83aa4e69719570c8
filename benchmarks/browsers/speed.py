"""A tracked frame's time, beside that of @mediapipe/hands. They take turns, so a machine's drift slows both alike."""

import shutil
from collections.abc import Sequence

import numpy as np

from browsers.app import WEB, App
from handkb.imaging.video import Frame

WARM_UP = 15
_START = """async (maxNumHands) => {
    self.peer = new Hands({ locateFile: (name) => `mediapipe/${name}` });
    peer.setOptions({ maxNumHands, modelComplexity: 1, useCpuInference: true });
    peer.onResults((results) => (peer.found = results.multiHandLandmarks.length));
    await peer.initialize();
}"""
_TURN = """async ([address, timeS]) => {
    const image = await createImageBitmap(await (await fetch(address)).blob());
    const timed = async (call) => {
        await new Promise((resolve) => setTimeout(resolve, 20));  // The other's threads come to rest.
        const start = performance.now();
        return [await call(), performance.now() - start];
    };
    const [ours, oursMs] = await timed(() => hands.track(image, { timeS }));
    const [, theirsMs] = await timed(() => peer.send({ image }));
    image.close();
    return [oursMs, theirsMs, ours.length, peer.found];
}"""


def figures(app: App, frames: Sequence[Frame], max_hands: int) -> dict[str, float]:
    """From a decoded frame to its hands, over the frames in which both have one."""
    shutil.copytree(WEB / "node_modules/@mediapipe/hands", app.site / "mediapipe", dirs_exist_ok=True)
    app.page.add_script_tag(url="mediapipe/hands.js")
    app.page.evaluate(_START, max_hands)
    app.reset(maxHands=max_hands)
    turns = np.array([app.page.evaluate(_TURN, [app.put(pixels), time_s]) for pixels, time_s in frames])[WARM_UP:]
    ours_ms, theirs_ms = (tracked := turns[turns[:, 2:].all(1)])[:, :2].mean(0).tolist()
    return {
        "Frames": len(tracked),
        "Threads": app.page.evaluate("hands.threads"),
        "handkb, ms": round(ours_ms, 1),
        "MediaPipe, ms": round(theirs_ms, 1),
        "Ratio": round(ours_ms / theirs_ms, 2),
    }
