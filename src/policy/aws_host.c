/* The names are from the endpoint rules that AWS publishes with its SDKs. */
#include "policy/aws_host.h"

static const struct domain {
	const char *suffix;
	bool has_endpoints;
} domains[] = {
	{".amazonaws.com", true},
	{".amazonaws.com.cn", true},
	{".amazonaws.eu", true},
	{".api.aws", true},
	{".aws", false},
	{".amazon.com", false},
	{".amazonwebservices.com.cn", false},
	{".amazoncognito.com", false},
	{".amplifyapp.com", false},
	{".awsapprunner.com", false},
	{".awsapps.com", false},
	{".awsglobalaccelerator.com", false},
	{".cloudfront.net", false},
	{".elasticbeanstalk.com", false},
};

/*
 * A stem is what precedes the region. A stem of one label is an endpoint, and
 * names its service unless it is listed. A longer one has to be listed.
 */
static const struct service {
	const char *name;
	/* Apart by spaces. A leading dot stands for any labels, or none. */
	const char *stems;
	bool is_customers;
} services[] = {
	{"execute-api", ".execute-api", true},
	{"s3-object-lambda", ".s3-object-lambda", true},
	{"account-access", "account-access-runtime"},
	{"agent-registry", "agent-registry-control"},
	{"aidevops", "cp.aidevops dp.aidevops"},
	{"airflow", "api.airflow env.airflow ops.airflow"},
	{"appconfig", "appconfigdata"},
	{"appstream", "appstream2"},
	{"aws-marketplace",
	 "agreement-marketplace catalog.marketplace deployment-marketplace "
	 "discovery-marketplace entitlement.marketplace "
	 "metering.marketplace reporting-marketplace"},
	{"awsssoportal", "portal.sso"},
	{"bedrock",
	 "bedrock-agent bedrock-agent-runtime bedrock-data-automation "
	 "bedrock-data-automation-runtime bedrock-runtime"},
	{"bedrock-agentcore", "bedrock-agentcore-control"},
	{"cassandra", "cassandra-streams"},
	{"chime", "identity-chime media-pipelines-chime meetings-chime "
		  "messaging-chime voice-chime"},
	{"cloudhsm", "cloudhsmv2"},
	{"cloudsearch", "cloudsearchdomain"},
	{"cloudwatch", "cloudwatch-omni"},
	{"connect", "contact-lens"},
	{"continuum", "data-continuum"},
	{"credentialbroker", "credentialbroker-control"},
	{"dataexchange", "api-fulfill.dataexchange"},
	{"deadline", "management.deadline scheduling.deadline"},
	{"detective", "api.detective"},
	{"dynamodb", ".ddb streams.dynamodb"},
	{"ecr", "api.ecr"},
	{"ecr-public", "api.ecr-public"},
	{"elasticloadbalancing", "elb-proxy"},
	{"events", "eventsv2"},
	{"forecast", "forecastquery"},
	{"geo-maps", "maps.geo"},
	{"geo-places", "places.geo"},
	{"geo-routes", "routes.geo"},
	{"health", "global.health"},
	{"health-agent", "runtime.health-agent streaming.health-agent"},
	{"healthlake", "datatransformation.healthlake"},
	{"iot-jobs-data", "data.jobs.iot"},
	{"iotdata", "data-ats.iot"},
	{"iotdeviceadvisor", "api.iotdeviceadvisor"},
	{"iotmanagedintegrations", "api.iotmanagedintegrations"},
	{"IoTSecuredTunneling", "api.tunneling.iot"},
	{"iotsitewise", "api.iotsitewise data.iotsitewise monitor.iotsitewise"},
	{"iottwinmaker", "api.iottwinmaker data.iottwinmaker"},
	{"iotwireless", "api.iotwireless"},
	{"ivs", "ivsrealtime"},
	{"kinesis", ".control-kinesis .data-kinesis"},
	{"lakeformation", "data-lakeformation query-lakeformation"},
	{"lex", "models-v2-lex models.lex runtime-v2-lex runtime.lex"},
	{"logs", "stream-logs"},
	{"mediastore", "data.mediastore"},
	{"mediatailor", "api.mediatailor"},
	{"medical-imaging", "runtime-medical-imaging"},
	{"memorydb", "memory-db"},
	{"mgh", "migrationhub-config"},
	{"mobiletargeting", "pinpoint"},
	{"omics",
	 "analytics-omics control-storage-omics storage-omics tags-omics "
	 "workflows-omics"},
	{"partnercentral", "partnercentral-analytics partnercentral-prm"},
	{"payment-cryptography",
	 "controlplane.payment-cryptography dataplane.payment-cryptography"},
	{"personalize", "personalize-events personalize-runtime"},
	{"pricing", "api.pricing"},
	{"qapps", "data.qapps"},
	{"rum", "dataplane.rum"},
	{"s3", ".s3 .s3-accelerate .s3-accesspoint .s3-control .s3-external-1"},
	{"sagemaker",
	 "a2i-runtime.sagemaker api.sagemaker edge.sagemaker "
	 "featurestore-runtime.sagemaker gateway-runtime.sagemaker "
	 "inferencerouter-runtime.sagemaker job-runtime.sagemaker "
	 "metrics.sagemaker runtime.sagemaker "
	 "training-session-runtime.sagemaker"},
	{"servicecatalog", "servicecatalog-appregistry"},
	{"servicediscovery", "data-servicediscovery"},
	{"ses", "email mail-manager"},
	{"signer", "data-signer"},
	{"sms-voice", "sms-voice.pinpoint"},
	{"sqs", "queue"},
	{"sso-oauth", "oidc"},
	{"states", "sync-states"},
	{"sustainability", "api.sustainability"},
	{"thinclient", "api.thinclient"},
	{"timestream", "ingest.timestream query.timestream"},
	{"wickr", "admin.wickr"},
};

/* Such as us-east-1 or us-gov-west-1. */
static bool is_region(struct slice label)
{
	struct slice part = slice_cut(&label, '-');
	size_t words = 0;
	uint64_t n;

	if (part.len != 2 && !slice_eq(part, S("eusc")))
		return false;
	for (; label.len > 0; part = slice_cut(&label, '-'), words++)
		for (size_t i = 0; i < part.len; i++)
			if (part.ptr[i] < 'a')
				return false;
	return words >= 2 && slice_to_u64(part, UINT8_MAX, &n);
}

static struct slice last_label(struct slice name)
{
	struct slice label = name;

	while (name.len > 0)
		label = slice_cut(&name, '.');
	return label;
}

static bool drop_end(struct slice *s, struct slice end)
{
	if (!slice_ends(*s, end))
		return false;
	s->len -= end.len;
	return true;
}

/* S3 also has the older form s3-REGION. */
static struct slice take_region(struct slice *name)
{
	struct slice region = last_label(*name);

	if (slice_starts(region, S("s3-")))
		region = slice_skip(region, strlen("s3-"));
	if (region.len == name->len || !is_region(region))
		return S("");
	name->len -= region.len + 1;
	return region;
}

static bool has_stem(const struct service *s, struct slice stem)
{
	for (struct slice rest = slice_str(s->stems); rest.len > 0;) {
		struct slice text = slice_cut(&rest, ' ');
		bool is_open = slice_starts(text, S("."));

		if (slice_eq(stem, slice_skip(text, is_open)) ||
		    (is_open && slice_ends(stem, text)))
			return true;
	}
	return false;
}

static void read_stem(struct slice stem, struct aws_host *out)
{
	out->region = take_region(&stem);
	drop_end(&stem, S(".global"));
	drop_end(&stem, S(".dualstack"));
	drop_end(&stem, S("-fips"));
	for (size_t i = 0; i < ARRAY_LEN(services); i++) {
		if (has_stem(&services[i], stem)) {
			out->service = slice_str(services[i].name);
			out->is_endpoint = !services[i].is_customers;
			return;
		}
	}
	if (slice_starts(last_label(stem), S("s3express-")))
		out->service = S("s3express");
	else if (!slice_has(stem, '.'))
		out->service = stem;
	out->is_endpoint = out->service.len > 0;
}

struct aws_host aws_host_read(struct slice name)
{
	struct aws_host host = {0};

	for (size_t i = 0; i < ARRAY_LEN(domains) && !host.is_amazons; i++) {
		host.is_amazons = drop_end(&name, slice_str(domains[i].suffix));
		if (host.is_amazons && domains[i].has_endpoints)
			read_stem(name, &host);
	}
	if (!host.is_amazons || host.service.len > 0)
		return host;
	while (name.len > 0) {
		struct slice label = slice_cut(&name, '.');

		if (is_region(label))
			host.region = label;
	}
	return host;
}
