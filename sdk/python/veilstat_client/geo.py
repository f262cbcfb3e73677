from veilstat_client.transport import Resource


class Geo(Resource):
    pass
