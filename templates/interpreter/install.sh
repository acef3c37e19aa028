#!/bin/sh
# usage: install.sh full|slim
#
# Runs as root in a copy of base, which is not a sandbox. So nothing that pip or
# npm fetches may run as root: there are only wheels, and no install scripts.
set -eu
umask 022
cd "$(dirname "$0")"

home=/usr/local/lib/airlock-interpreter
packages='bash_kernel~=0.10.0 ipykernel~=6.30 jupyter_client~=8.6
matplotlib~=3.10.0 numpy~=2.2 pandas~=2.2 pillow'

if [ "$1" = full ]; then
	packages="$packages aiohttp beautifulsoup4 bokeh imageio jjava==1.0a8 nltk
	opencv-python-headless openpyxl plotly pytest python-docx requests scikit-image
	scikit-learn scipy seaborn sympy xarray xlrd"
	apt-get -qq update
	DEBIAN_FRONTEND=noninteractive apt-get -qq install -y --no-install-recommends \
		default-jdk-headless jq r-cran-irkernel
fi

mkdir -p $home
cp -r airlock_interpreter $home
install start.sh /usr/local/bin/airlock-interpreter-start
python3 -m compileall -q $home
echo $home >"$(python3 -c 'import site; print(site.getsitepackages()[0])')/airlock.pth"

cat /etc/ssl/certs/ca-certificates.crt >>roots.pem
roots=$PWD/roots.pem
export HOME="$PWD" NODE_EXTRA_CA_CERTS="$roots" PIP_CERT="$roots" REQUESTS_CA_BUNDLE="$roots"
npm install --prefix $home --ignore-scripts --no-save --no-package-lock --no-audit \
	--no-fund --loglevel=error acorn@8 sucrase@3
# shellcheck disable=SC2086
pip install --quiet --no-cache-dir --only-binary=:all: --root-user-action=ignore $packages

# kernel NAME ARGUMENTS: a kernel that is a Python module.
kernel() {
	mkdir -p "/usr/local/share/jupyter/kernels/$1"
	cat >"/usr/local/share/jupyter/kernels/$1/kernel.json" <<END
{"display_name": "$1", "language": "$1",
 "argv": ["/usr/bin/python3", "-P", "-m", $2, "-f", "{connection_file}"]}
END
}
kernel bash '"bash_kernel"'
kernel javascript '"airlock_interpreter.node_kernel"'
kernel typescript '"airlock_interpreter.node_kernel", "--NodeKernel.typed=True"'
kernel ipython '"ipykernel_launcher", "--ext=airlock_interpreter.displays",
  "--HistoryManager.enabled=False", "--PlainTextFormatter.max_seq_length=0"'

# Or else every sandbox would search for fonts before its first chart.
install -d -o nobody /tmp/fonts /root/.cache
setpriv --reuid=nobody --regid=nogroup --clear-groups --no-new-privs \
	env -i MPLCONFIGDIR=/tmp/fonts /usr/bin/python3 -c 'import matplotlib.font_manager'
mv /tmp/fonts /root/.cache/matplotlib
chown -R root: /root/.cache

rm -rf /tmp/interpreter /etc/hostname /etc/resolv.conf
