"""Luigi reads `luigi.cfg` only from the current folder, which cron and installed copies are not in."""

from configparser import ConfigParser

from luigi.configuration import get_config

from pipeline.shipped import shipped_path


def fill_in_luigi_defaults() -> None:
    shipped, config = ConfigParser(), get_config()
    shipped.read(shipped_path("luigi.cfg"))
    for section in shipped.sections():
        for option, value in shipped.items(section):
            if not config.has_option(section, option):
                config.set(section, option, value)
