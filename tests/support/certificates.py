import subprocess


def issue(directory, name, authority=None, valid_for="IP:127.0.0.1"):
    """Writes NAME.crt and NAME.key. With no authority, it is one."""
    command = f"openssl req -x509 -newkey rsa:2048 -nodes -subj /CN={name} -keyout {name}.key -out {name}.crt"
    if authority:
        command += f" -CA {authority}.crt -CAkey {authority}.key"
        command += f" -addext basicConstraints=CA:FALSE -addext subjectAltName={valid_for}"
    else:
        command += " -addext keyUsage=critical,keyCertSign"
    subprocess.run(command.split(), cwd=directory, check=True, capture_output=True)
