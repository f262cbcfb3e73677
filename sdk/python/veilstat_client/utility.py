from veilstat_client.transport import Resource


class Utility(Resource):
    pass
