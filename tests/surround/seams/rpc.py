"""A wire: each method posted to /rpc is a place of its own."""

import json

from town.surround.wires.call import Call
from town.surround.wires.messages import json_response


class Rpc:
    def read(self, request):
        if request.path != "/rpc":
            return None
        asked = json.loads(request.body)
        return Call(
            place=asked["method"],
            via="rpc",
            request=request,
            arguments=asked["params"],
            encode=lambda result: json_response({"result": result}),
            refuse=lambda why, message: json_response({"error": message}, 503),
        )

    def forget(self):
        pass
