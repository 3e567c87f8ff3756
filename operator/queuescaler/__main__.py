from queuescaler.cli.main import app

app(prog_name="queuescaler")
