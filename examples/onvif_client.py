"""Centres a pixel and saves a snapshot over ONVIF, on `vptz serve` or on a real camera.

pip install onvif-zeep-async
python examples/onvif_client.py 127.0.0.1 8080

It logs in as admin if VPTZ_PASSWORD is set.
"""

import asyncio
import os
import sys
from pathlib import Path

from onvif import ONVIFCamera

# In this space, -1 and 1 are the edges of the image, and right and up are positive.
FOV_SPACE = "http://www.onvif.org/ver10/tptz/PanTiltSpaces/TranslationSpaceFov"


async def main(host, port):
    camera = ONVIFCamera(host, port, "admin", os.environ.get("VPTZ_PASSWORD", ""))
    try:
        await camera.update_xaddrs()
        media, ptz = await camera.create_media_service(), await camera.create_ptz_service()
        token = (await media.GetProfiles())[0].token
        setup = {"Stream": "RTP-Unicast", "Transport": {"Protocol": "RTSP"}}
        print((await media.GetStreamUri({"ProfileToken": token, "StreamSetup": setup})).Uri)

        translation = {"PanTilt": {"x": 0.5, "y": 0, "space": FOV_SPACE}}
        await ptz.RelativeMove({"ProfileToken": token, "Translation": translation})
        async with asyncio.timeout(30):
            while (status := await ptz.GetStatus(token)).MoveStatus.PanTilt == "MOVING":
                await asyncio.sleep(0.05)
        print(f"x={status.Position.PanTilt.x:.3f} y={status.Position.PanTilt.y:.3f}")

        await asyncio.sleep(0.5)  # the video lags the motors
        Path("snapshot.jpg").write_bytes(await camera.get_snapshot(token))
    finally:
        await camera.close()


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1], int(sys.argv[2])))
