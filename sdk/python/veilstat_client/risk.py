from veilstat_client.transport import Resource


class Risk(Resource):
    pass
